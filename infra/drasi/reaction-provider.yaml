# Teaches Drasi the reaction kind DaprWorkflows. Put in the image that you built from slim.Dockerfile.
apiVersion: v1
kind: ReactionProvider
name: DaprWorkflows
spec:
  services:
    reaction:
      image: <image>
      externalImage: true
      dapr:
        app-port: "8080"
        app-protocol: http
  # No defaults here: the reaction has its own, and Drasi would pass a copy as if the user had set it.
  config_schema:
    type: object
    # Drasi's sidecar has its own app id and namespace, so a binding is its only way to the workflows.
    required: [WorkflowBinding]
    properties:
      WorkflowBinding:
        type: string
        description: The HTTP binding to the workflow API of the app that runs the workflows.
      StateStoreName:
        type: string
        description: The state store for the ledger. Without it, workflows can only be started.
      Settle:
        type: string
        description: How long a change waits for an earlier one of its key, such as 250ms.
      ReorderWindow:
        type: string
        description: How long a change waits when an earlier one is known to be missing, such as 30s.
      ClockSkew:
        type: string
        description: How far the source's clock may go back, such as 5s.
      Debounce:
        type: string
        description: How long a key must be quiet before its changes are acted on.
      DebounceMaxWait:
        type: string
        description: The longest that Debounce may hold a change back.
      DeleteGrace:
        type: string
        description: How long a delete waits for its row to come back.
      WaitForEnd:
        type: string
        description: How long a start or a terminate waits for the row's old run, such as 10m.
      WaitForStart:
        type: string
        description: How long a change waits for another query to start its instance, such as 30s.
      IgnoreBefore:
        type: string
        description: An RFC 3339 time. Earlier changes are skipped, as when a new reaction gets a query's history.
      MaxStartsPerSecond:
        type: integer
        minimum: 1
        description: The most workflows to start in a second. Drasi takes no fractions.
