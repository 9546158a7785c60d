# Like queue-by-secret.yaml, with workload identity. Fill in two outputs of ../azure/main.bicep.
apiVersion: v1
kind: Reaction
name: order-queue
spec:
  kind: StorageQueue
  identity:
    kind: MicrosoftEntraWorkloadID
    clientId: <drasiClientId>
  properties:
    endpoint: <queueEndpoint>
    queueName: drasi-changes
    format: packed
  queries:
    open-orders:
