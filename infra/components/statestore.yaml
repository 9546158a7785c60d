# For `dapr run --resources-path infra/components`: one SQLite file holds the workflows and the ledger.
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: statestore
spec:
  type: state.sqlite
  version: v1
  metadata:
    - name: connectionString
      value: statestore.db
    - name: busyTimeout
      value: 10s
    - name: actorStateStore
      value: "true"
