name: payments
spec:
  properties: {StateStoreName: statestore}
  queries:
    settled-payments:
      KeyField: orderId
      AddedAction:
        Action: RaiseEvent
        EventName: Paid
        InstanceIdStrategy: ResultKey
        InstanceIdPrefix: checkout-
        IfMissing: Park
