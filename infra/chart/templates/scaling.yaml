{{- if and (ne .Values.host "drasi") .Values.scaling.keda }}
{{- $identity := .Values.queue.workloadIdentity }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
spec:
  {{- if $identity.endpoint }}
  podIdentity:
    provider: azure-workload
    identityId: {{ $identity.kedaClientId | default $identity.clientId | quote }}
  {{- else }}
  secretTargetRef:
    - parameter: connection
      {{- toYaml .Values.queue.connectionSecret | nindent 6 }}
  {{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ .Release.Name | quote }}
  minReplicaCount: {{ .Values.scaling.minReplicas }}
  maxReplicaCount: {{ .Values.scaling.maxReplicas }}
  pollingInterval: {{ .Values.scaling.pollingSeconds }}
  cooldownPeriod: {{ .Values.scaling.cooldownSeconds }}
  # While KEDA cannot read the queue's length, changes must still flow.
  fallback:
    failureThreshold: 3
    replicas: {{ max 1 .Values.scaling.minReplicas }}
  triggers:
    - type: azure-queue
      metricType: AverageValue
      authenticationRef:
        name: {{ .Release.Name | quote }}
      metadata:
        queueName: {{ quote .Values.queue.name }}
        queueLength: {{ int .Values.scaling.messagesPerReplica | quote }}
        # A message in flight or handed back is invisible, and still needs a pod.
        queueLengthStrategy: all
        {{- with $identity.endpoint }}
        {{- $host := (urlParse .).host | splitn "." 2 }}
        accountName: {{ quote $host._0 }}
        {{- if ne $host._1 "queue.core.windows.net" }}
        cloud: Private
        endpointSuffix: {{ quote $host._1 }}
        {{- end }}
        {{- end }}
{{- end }}
