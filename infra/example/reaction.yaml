# Each open order has one workflow in the app `orders`. The chart and Drasi both take this file as it is.
apiVersion: v1
kind: Reaction
name: order-changes
spec:
  kind: DaprWorkflows
  properties:
    StateStoreName: order-ledger
    WorkflowBinding: order-workflows
  queries:
    # Drasi takes a query's settings only as a string.
    open-orders: |
      {
        "KeyField": "orderId",
        "WorkflowName": "FollowOrder",
        "AddedAction": {"Action": "StartWorkflow", "InstanceIdStrategy": "ResultKey", "InstanceIdPrefix": "order-"},
        "UpdatedAction": {"Action": "RaiseEvent", "EventName": "OrderChanged"},
        "DeletedAction": {"Action": "TerminateWorkflow"}
      }
