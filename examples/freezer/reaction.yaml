name: freezer
spec:
  properties: {StateStoreName: statestore}
  queries:
    warm-freezers:
      KeyField: freezerId
      WorkflowName: WarmEpisode
      AddedAction: {Action: StartWorkflow, InstanceIdStrategy: Random}
      UpdatedAction: {Action: RaiseEvent, EventName: Reading}
      DeletedAction: {Action: RaiseEvent, EventName: Reading, InputTransform: "{recovered: `true`}"}
