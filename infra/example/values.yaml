# Chart values for reaction.yaml in this folder. ../chart/values.yaml describes them all.
owner:
  appId: orders
  namespace: shop
  tokenSecret: orders-dapr-token
  isolated: false

stateStore:
  type: state.postgresql
  version: v2
  metadata:
    - name: connectionString
      secretKeyRef:
        name: order-ledger
        key: connectionString
