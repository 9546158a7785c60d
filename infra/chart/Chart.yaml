apiVersion: v2
name: drasi-workflows
description: Start, signal, restart and end Dapr workflows from Drasi query changes, once and in order.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
keywords: [drasi, dapr, workflows, azure-functions, keda]
