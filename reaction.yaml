name: orders
spec:
  properties: {StateStoreName: statestore}
  queries:
    open-orders:
      KeyField: orderId
      WorkflowName: FollowOrder
      AddedAction: {Action: StartWorkflow, InstanceIdStrategy: ResultKey, InstanceIdPrefix: order-}
      UpdatedAction: {Action: RaiseEvent, EventName: OrderChanged}
      DeletedAction: {Action: TerminateWorkflow}
