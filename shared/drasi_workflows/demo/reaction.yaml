kind: Reaction
name: demo
spec:
  properties: {StateStoreName: statestore}
  queries:
    open-orders:
      KeyField: orderId
      WorkflowName: FulfilOrder
      InstanceIdStrategy: ResultKey
      InstanceIdPrefix: order-
      AddedAction: StartWorkflow
      UpdatedAction:
        - {Action: RestartWorkflow, When: changes.city}
        - {Action: RaiseEvent, EventName: OrderChanged, When: "!(changes.city)", InputTransform: changes}
      DeletedAction: {Action: TerminateWorkflow, InputTransform: "'cancelled by the customer'"}
