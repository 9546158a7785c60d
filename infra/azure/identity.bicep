metadata description = 'A managed identity, its roles on single queues, and the Kubernetes service account that may act as it.'

import { assignment } from 'roles.bicep'

param name string
param location string
param accountName string
param queueNames string[]

@description('The identity gets each of these on each queue.')
param roleIds string[]

param serviceAccount { issuer: string, namespace: string, name: string }?

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location

  resource federation 'federatedIdentityCredentials' = if (serviceAccount != null) {
    name: 'kubernetes'
    properties: {
      issuer: serviceAccount!.issuer
      subject: 'system:serviceaccount:${serviceAccount!.namespace}:${serviceAccount!.name}'
      audiences: ['api://AzureADTokenExchange']
    }
  }
}

resource queues 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-05-01' existing = [
  for queueName in queueNames: {
    name: '${accountName}/default/${queueName}'
  }
]

var grants = flatten(map(range(0, length(queueNames)), queue => map(roleIds, role => { queue: queue, role: role })))

resource assignments 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for grant in grants: {
    name: guid(queues[grant.queue].id, identity.id, grant.role)
    scope: queues[grant.queue]
    properties: assignment(grant.role, identity.properties.principalId)
  }
]

output name string = identity.name
output clientId string = identity.properties.clientId
