name: orders
spec:
  properties: {StateStoreName: statestore}
  queries:
    open-orders:
      KeyField: orderId
      WorkflowName: follow_order
      AddedAction: {Action: StartWorkflow, InstanceIdStrategy: ResultKey, InstanceIdPrefix: order-}
      UpdatedAction: {Action: RaiseEvent, EventName: OrderChanged}
      DeletedAction: {Action: CancelWorkflow, InputTransform: "'the customer cancelled'"}
