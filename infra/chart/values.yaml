# The text of the Reaction document: --set-file reaction=reaction.yaml
# Its StateStoreName, WorkflowBinding and WorkflowAppId choose the route and name the components.
reaction: ""

# functions: the Azure Functions host reads the queue (functions.Dockerfile).
# slim:      `drasi-workflows run` reads the queue (slim.Dockerfile).
# drasi:     Drasi runs the reaction. The chart adds only its components and its way to the owner.
host: functions
# For host=functions: extensions.http.routePrefix of host.json. The probes are under it.
routePrefix: api

image:
  # No image is published: build one and push it to your registry.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The Storage Queue that Drasi writes to. Set connectionSecret.name or workloadIdentity.
queue:
  name: drasi-changes
  connectionSecret:
    name: ""
    key: connectionString
  workloadIdentity:
    # https://<account>.queue.core.windows.net
    endpoint: ""
    clientId: ""
    # The identity with which KEDA reads the queue's length. Default: clientId.
    kedaClientId: ""

# The Dapr app that runs the workflows.
owner:
  appId: ""
  # Default: the release's. Only the binding route crosses namespaces.
  namespace: ""
  # Binding route: a Secret in the release's namespace whose key `token` is the owner's Dapr API token.
  tokenSecret: ""
  # Binding route: does a NetworkPolicy of yours already limit traffic to the owner's pods?
  #   true:  the chart's policy lets the reaction in, and changes nothing else.
  #   false: it also keeps every port open but the sidecar's two API ports.
  # There is no default, because a wrong guess would open the pods or cut them off.
  isolated: null
  # Run under the owner's app id, where the Reaction has neither WorkflowBinding nor WorkflowAppId.
  # This breaks Dapr service invocation of the owner.
  shareAppId: false

# The ledger's store. With no type, the component that StateStoreName names must exist already.
stateStore:
  # Such as state.redis or state.postgresql.
  type: ""
  version: v1
  # As in a Dapr component. Credentials must be secretKeyRefs.
  metadata: []

# Workflow apps for the chart to run, by Dapr app id: one Deployment each, in the owner's namespace.
# The one that is the owner gets the token and an open sidecar, where the binding needs them.
workers: {}
#  orders:
#    image: registry.example/orders:1     # Required. It runs as user 65532, and can write to /tmp only.
#    command: [python, workflows.py]      # The default
#    replicas: 1
#    env: []
#    resources: {}                        # Default: as the reaction's
#    serviceAccountName: ""
#    podAnnotations: {}
#    podLabels: {}

# Where Dapr keeps the workers' workflows. With no type, their sidecars must find an actor state store already.
workflowStore:
  name: workflow-state
  type: ""
  version: v1
  metadata: []

scaling:
  # Without KEDA there are always minReplicas pods, and at least one.
  keda: true
  minReplicas: 0
  maxReplicas: 4
  # One more pod for each of this many messages: as many as a pod keeps in flight.
  messagesPerReplica: 512
  pollingSeconds: 5
  cooldownSeconds: 300

resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

sidecarResources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

# Nothing needs to call the reaction's pods. Add NetworkPolicy ingress rules here, say for Dapr's metrics.
allowIngress: []

# More environment variables, as in a container.
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
