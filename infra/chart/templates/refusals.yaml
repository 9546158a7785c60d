{{- /* Renders nothing. It refuses values that would install and then not work, or not be safe. */ -}}
{{- $reaction := include "drasi-workflows.reaction" . | fromJson -}}
{{- $owner := .Values.owner -}}

{{- if not $reaction.ownerAppId -}}
  {{- fail "owner.appId: give the Dapr app id of the app that runs the workflows." -}}
{{- end -}}
{{- if and (ne $reaction.route "shared") (eq $reaction.appId $reaction.ownerAppId) -}}
  {{- fail (printf "The reaction would take the owner's app id, %s. Choose another name for the release." $reaction.appId) -}}
{{- end -}}

{{- if eq $reaction.route "binding" -}}
  {{- if not $owner.tokenSecret -}}
    {{- fail "owner.tokenSecret: name a Secret whose key `token` is the owner's Dapr API token." -}}
  {{- end -}}
  {{- if not (kindIs "bool" $owner.isolated) -}}
    {{- fail "owner.isolated: set true if a NetworkPolicy already limits traffic to the owner's pods, or else false." -}}
  {{- end -}}
{{- else if eq .Values.host "drasi" -}}
  {{- fail "reaction: Drasi's own sidecar cannot reach your workflows. Add the property WorkflowBinding." -}}
{{- else if ne $reaction.ownerNamespace .Release.Namespace -}}
  {{- fail "owner.namespace: only a binding crosses namespaces. Add the property WorkflowBinding, or install into the owner's namespace." -}}
{{- else if and (eq $reaction.route "shared") (not $owner.shareAppId) -}}
  {{- fail "reaction: add the property WorkflowBinding. Or set owner.shareAppId=true, if nothing calls the owner through Dapr service invocation." -}}
{{- end -}}

{{- if and .Values.stateStore.type (not $reaction.stateStore) -}}
  {{- fail "stateStore.type is set, but the Reaction has no StateStoreName to name the component." -}}
{{- end -}}
{{- range $name, $content := dict "stateStore" "the ledger" "workflowStore" "the workflows" -}}
  {{- $store := get $.Values $name -}}
  {{- if has $store.type (list "state.in-memory" "state.sqlite") -}}
    {{- fail (printf "%s.type: %s would lose %s with each pod. Use a shared store, such as state.postgresql." $name $store.type $content) -}}
  {{- end -}}
  {{- range $store.metadata -}}
    {{- if and .value (regexMatch "(?i)(password|connectionstring|secret|token|(master|account|access|secret|private|client)_?key)$" .name) -}}
      {{- fail (printf "%s.metadata: %s is a credential. Give it as a secretKeyRef." $name .name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range $appId, $worker := .Values.workers -}}
  {{- if not $worker.image -}}
    {{- fail (printf "workers.%s.image: build an image with your workflow app, push it, and name it here." $appId) -}}
  {{- end -}}
  {{- if eq $appId $.Release.Name -}}
    {{- fail (printf "workers.%s has the name of the release. Choose another name for the release." $appId) -}}
  {{- end -}}
{{- end -}}
{{- with .Values.workflowStore -}}
  {{- if and .type (not $.Values.workers) -}}
    {{- fail "workflowStore.type is set, but there are no workers to use the store." -}}
  {{- end -}}
  {{- if and .type (has .name (list $reaction.stateStore $reaction.binding)) -}}
    {{- fail (printf "workflowStore.name: the Reaction uses the name %s already. Choose another." .name) -}}
  {{- end -}}
{{- end -}}

{{- if ne .Values.host "drasi" -}}
  {{- $identity := .Values.queue.workloadIdentity -}}
  {{- if not .Values.image.repository -}}
    {{- fail (printf "image.repository: build infra/docker/%s.Dockerfile, push it, and name it here." .Values.host) -}}
  {{- end -}}
  {{- if eq (empty .Values.queue.connectionSecret.name) (empty $identity.endpoint) -}}
    {{- fail "queue: set either connectionSecret.name or workloadIdentity.endpoint." -}}
  {{- end -}}
  {{- if ne (empty $identity.endpoint) (empty $identity.clientId) -}}
    {{- fail "queue.workloadIdentity: set both endpoint and clientId." -}}
  {{- end -}}
  {{- if gt (int .Values.scaling.minReplicas) (int .Values.scaling.maxReplicas) -}}
    {{- fail "scaling: minReplicas is above maxReplicas." -}}
  {{- end -}}
{{- end -}}
