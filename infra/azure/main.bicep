metadata description = 'The queue between Drasi and the reaction, who may use it, and optionally a Function App that reads it.'

import { roles } from 'roles.bicep'
import { remoteDapr } from 'function-app.bicep'

@description('Names the resources. With the Helm chart, it must be the name of the release.')
@minLength(3)
@maxLength(40)
param name string = 'order-changes'

param location string = resourceGroup().location

@description('The poison queue has the same name with "-poison" after it.')
@minLength(3)
@maxLength(56)
param queueName string = 'drasi-changes'

@description('The OIDC issuer URL of the cluster that runs Drasi.')
param oidcIssuer string

@description('The name of the StorageQueue reaction that feeds the queue.')
param drasiReaction string = 'order-queue'

param drasiNamespace string = 'drasi-system'

@description('The namespace of the Helm release.')
param namespace string = 'shop'

param kedaNamespace string = 'keda'

@description('Set this to read the queue with a Function App in Azure, and not with the Helm chart.')
param dapr remoteDapr?

@description('The API token of that Dapr sidecar. It is kept in a key vault.')
@secure()
param daprApiToken string = ''

var inCluster = dapr == null

module queue 'queue.bicep' = {
  name: '${name}-queue'
  params: {
    accountName: 'queue${uniqueString(resourceGroup().id, name)}'
    location: location
    queueName: queueName
  }
}

module drasi 'identity.bicep' = {
  name: '${name}-drasi'
  params: {
    name: '${name}-drasi'
    location: location
    accountName: queue.outputs.accountName
    queueNames: [queueName]
    // Drasi checks that the queue exists before it sends, which a sender alone may not do.
    roleIds: [roles.queueSender, roles.queueReader]
    serviceAccount: { issuer: oidcIssuer, namespace: drasiNamespace, name: 'reaction.${drasiReaction}' }
  }
}

module reaction 'identity.bicep' = {
  name: '${name}-reaction'
  params: {
    name: '${name}-reaction'
    location: location
    accountName: queue.outputs.accountName
    queueNames: [queueName, queue.outputs.poisonQueueName]
    // Renewing a lease and handing a message back are updates, which a message processor may not make.
    roleIds: [roles.queueContributor]
    serviceAccount: inCluster ? { issuer: oidcIssuer, namespace: namespace, name: name } : null
  }
}

module keda 'identity.bicep' = if (inCluster) {
  name: '${name}-keda'
  params: {
    name: '${name}-keda'
    location: location
    accountName: queue.outputs.accountName
    queueNames: [queueName]
    roleIds: [roles.queueReader]
    serviceAccount: { issuer: oidcIssuer, namespace: kedaNamespace, name: 'keda-operator' }
  }
}

module functionApp 'function-app.bicep' = if (!inCluster) {
  name: '${name}-function-app'
  params: {
    name: name
    location: location
    identityName: reaction.outputs.name
    queueEndpoint: queue.outputs.endpoint
    queueName: queueName
    dapr: dapr!
    daprApiToken: daprApiToken
  }
}

output queueEndpoint string = queue.outputs.endpoint
output drasiClientId string = drasi.outputs.clientId
output functionAppName string = inCluster ? '' : functionApp.outputs.name

@description('A values file for the Helm chart.')
output helmValues object = {
  queue: {
    name: queueName
    workloadIdentity: {
      endpoint: queue.outputs.endpoint
      clientId: reaction.outputs.clientId
      kedaClientId: inCluster ? keda.outputs.clientId : ''
    }
  }
}
