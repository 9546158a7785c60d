metadata description = 'A Flex Consumption app that reads the queue. The plan has no sidecar, so Dapr runs elsewhere.'

import { assignment, roles } from 'roles.bicep'
import { identitiesOnly } from 'storage.bicep'

@description('A Dapr sidecar behind TLS. There is no plain-text option, because each call carries the token.')
@export()
@sealed()
type remoteDapr = {
  @description('The host, and perhaps the port, of its HTTP API.')
  httpHost: string

  @description('The host and port of its gRPC API.')
  grpcHost: string

  @description('A subnet delegated to Microsoft.App/environments, if those hosts are private.')
  subnetId: string?
}

param name string
param location string
param identityName string
param queueEndpoint string
param queueName string
param dapr remoteDapr

@secure()
@minLength(16)
param daprApiToken string

var unique = uniqueString(resourceGroup().id, name)

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource hostStorage 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: 'host${unique}'
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: identitiesOnly

  resource blobs 'blobServices' = {
    name: 'default'

    resource packages 'containers' = {
      name: 'packages'
    }
  }
}

resource usesHostStorage 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(hostStorage.id, identity.id, roles.blobOwner)
  scope: hostStorage
  properties: assignment(roles.blobOwner, identity.properties.principalId)
}

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' = {
  name: 'dapr${unique}'
  location: location
  properties: {
    tenantId: tenant().tenantId
    sku: { family: 'A', name: 'standard' }
    enableRbacAuthorization: true
  }

  resource token 'secrets' = {
    name: 'dapr-api-token'
    properties: { value: daprApiToken }
  }
}

resource readsToken 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(vault.id, identity.id, roles.secretsUser)
  scope: vault
  properties: assignment(roles.secretsUser, identity.properties.principalId)
}

resource logs 'Microsoft.OperationalInsights/workspaces@2022-10-01' = {
  name: '${name}-logs'
  location: location
  properties: {
    sku: { name: 'PerGB2018' }
    retentionInDays: 30
  }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: {
    Application_Type: 'web'
    WorkspaceResourceId: logs.id
    DisableLocalAuth: true
  }
}

resource writesLogs 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(insights.id, identity.id, roles.metricsPublisher)
  scope: insights
  properties: assignment(roles.metricsPublisher, identity.properties.principalId)
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: '${name}-${unique}'
  location: location
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identity.id
    virtualNetworkSubnetId: dapr.?subnetId
    siteConfig: { minTlsVersion: '1.2' }
    functionAppConfig: {
      runtime: { name: 'python', version: '3.13' }
      scaleAndConcurrency: { instanceMemoryMB: 2048, maximumInstanceCount: 40 }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${hostStorage.properties.primaryEndpoints.blob}${hostStorage::blobs::packages.name}'
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
    }
  }
  dependsOn: [usesHostStorage, readsToken, writesLogs]

  resource settings 'config' = {
    name: 'appsettings'
    properties: {
      AzureWebJobsStorage__accountName: hostStorage.name
      AzureWebJobsStorage__credential: 'managedidentity'
      AzureWebJobsStorage__clientId: identity.properties.clientId
      APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
      APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${identity.properties.clientId}'
      DRASI_QUEUE_NAME: queueName
      DRASI_QUEUE_CONNECTION__queueServiceUri: queueEndpoint
      DRASI_QUEUE_CONNECTION__credential: 'managedidentity'
      DRASI_QUEUE_CONNECTION__clientId: identity.properties.clientId
      DAPR_HTTP_ENDPOINT: 'https://${dapr.httpHost}'
      DAPR_GRPC_ENDPOINT: '${dapr.grpcHost}?tls=true'
      DAPR_API_TOKEN: '@Microsoft.KeyVault(SecretUri=${vault::token.properties.secretUri})'
    }
  }
}

output name string = app.name
