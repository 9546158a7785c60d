# More chart values, with which the chart runs the owner too: workflows.py, in the image of slim.Dockerfile.
workers:
  orders:
    replicas: 2

workflowStore:
  type: state.postgresql
  version: v2
  metadata:
    - name: connectionString
      secretKeyRef:
        name: order-ledger
        key: connectionString
    # Tables of its own, beside the ledger's.
    - name: tablePrefix
      value: workflows_
