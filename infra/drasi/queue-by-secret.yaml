# Drasi writes the changes of these queries to the queue, which must exist. The Secret is in Drasi's namespace.
apiVersion: v1
kind: Reaction
name: order-queue
spec:
  kind: StorageQueue
  identity:
    kind: ConnectionString
    connectionString:
      kind: Secret
      name: drasi-queue
      key: connectionString
  properties:
    queueName: drasi-changes
    # The only format of this reaction that carries the query's sequence.
    format: packed
  queries:
    open-orders:
