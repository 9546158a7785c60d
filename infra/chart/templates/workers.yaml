{{- /* The apps that run the workflows. They live in the owner's namespace, and never scale to zero. */}}
{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- range $appId, $worker := .Values.workers }}
{{- $isOpened := and (eq $reaction.route "binding") (eq $appId $reaction.ownerAppId) }}
{{- $annotations := include "drasi-workflows.sidecar" $ | fromYaml }}
{{- $_ := set $annotations "dapr.io/app-id" $appId }}
{{- $_ := set $annotations "checksum/settings" ($.Values.workflowStore | toJson | sha256sum) }}
{{- if $isOpened }}
{{- $_ := set $annotations "dapr.io/api-token-secret" $.Values.owner.tokenSecret }}
{{- $_ := set $annotations "dapr.io/sidecar-listen-addresses" "0.0.0.0" }}
{{- end }}
{{- $selector := dict "app.kubernetes.io/name" $appId "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" "worker" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $appId }}
  namespace: {{ quote $reaction.ownerNamespace }}
  labels:
    {{- mergeOverwrite (include "drasi-workflows.labels" $ | fromYaml) $selector | toYaml | nindent 4 }}
spec:
  replicas: {{ $worker.replicas | default 1 }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- mergeOverwrite (deepCopy ($worker.podLabels | default dict)) $selector | toYaml | nindent 8 }}
      annotations:
        {{- mergeOverwrite $annotations ($worker.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- with $worker.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        {{- include "drasi-workflows.podSecurity" $ | nindent 8 }}
      containers:
        - name: worker
          image: {{ quote $worker.image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: {{ $worker.command | default (list "python" "workflows.py") | toJson }}
          {{- $env := $worker.env | default list }}
          {{- if $isOpened }}
          {{- $token := dict "secretKeyRef" (dict "name" $.Values.owner.tokenSecret "key" "token") }}
          {{- $env = prepend $env (dict "name" "DAPR_API_TOKEN" "valueFrom" $token) }}
          {{- end }}
          env: {{ toJson $env }}
          resources:
            {{- $worker.resources | default $.Values.resources | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
      {{- include "drasi-workflows.placement" $ | nindent 6 }}
{{- end }}
