{{- if ne .Values.host "drasi" }}
{{- $slim := eq .Values.host "slim" }}
{{- /* The host's ping answers even if the app has not loaded, so only liveness may rest on it. */}}
{{- $probes := $slim | ternary "" (printf "/%s/drasi-health" .Values.routePrefix | clean) }}
{{- $alive := $slim | ternary "/healthz" "/admin/host/ping" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.scaling.keda }}
  replicas: {{ max 1 .Values.scaling.minReplicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "drasi-workflows.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "drasi-workflows.labels" . | nindent 8 }}
        {{- if .Values.queue.workloadIdentity.clientId }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- $annotations := include "drasi-workflows.sidecar" . | fromYaml }}
        {{- $_ := set $annotations "checksum/settings" (list .Values.reaction .Values.stateStore .Values.owner | toJson | sha256sum) }}
        {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        {{- include "drasi-workflows.podSecurity" . | nindent 8 }}
      containers:
        - name: reaction
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if $slim }}
          args: [run, --queue, {{ quote .Values.queue.name }}, --health-port, "8080", --host, 0.0.0.0]
          {{- end }}
          env:
            - name: REACTION_CONFIG
              value: /etc/drasi-workflows/reaction.yaml
            - name: DRASI_QUEUE_NAME
              value: {{ quote .Values.queue.name }}
            {{- if .Values.queue.connectionSecret.name }}
            - name: DRASI_QUEUE_CONNECTION
              valueFrom:
                secretKeyRef:
                  {{- toYaml .Values.queue.connectionSecret | nindent 18 }}
            {{- else }}
            - name: DRASI_QUEUE_CONNECTION__queueServiceUri
              value: {{ quote .Values.queue.workloadIdentity.endpoint }}
            {{- end }}
            {{- if not $slim }}
            - name: AzureWebJobsSecretStorageType
              value: files
            - name: DRASI_HEALTH_ROUTE
              value: drasi-health
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: health
              containerPort: 8080
          startupProbe:
            httpGet: {path: {{ $probes }}/healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Patient: a busy pod answers late, and a killed one's messages stay hidden until their leases end.
          livenessProbe:
            httpGet: {path: {{ $alive }}, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: {{ $probes }}/readyz, port: health}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            # The Functions host writes to a few folders of its image.
            readOnlyRootFilesystem: {{ $slim }}
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: reaction, mountPath: /etc/drasi-workflows, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: reaction
          configMap:
            name: {{ .Release.Name | quote }}
        - name: tmp
          emptyDir: {}
      {{- include "drasi-workflows.placement" . | nindent 6 }}
{{- end }}
