metadata description = 'The queue and its poison queue, in a storage account of their own.'

import { identitiesOnly } from 'storage.bicep'

param accountName string
param location string
param queueName string

resource account 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: accountName
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: identitiesOnly

  resource service 'queueServices' = {
    name: 'default'

    resource changes 'queues' = {
      name: queueName
    }

    resource poison 'queues' = {
      name: '${queueName}-poison'
    }
  }
}

output accountName string = account.name
output endpoint string = account.properties.primaryEndpoints.queue
output poisonQueueName string = account::service::poison.name
