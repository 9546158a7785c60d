# For the Deployment of the app that runs the workflows: its sidecar asks for a token, and listens beyond loopback.
spec:
  template:
    metadata:
      annotations:
        dapr.io/api-token-secret: orders-dapr-token
        dapr.io/sidecar-listen-addresses: 0.0.0.0
