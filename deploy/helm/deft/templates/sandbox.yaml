{{- define "deft.sandboxPod" -}}
{{- $sandbox := .Values.sandbox -}}
pod:
  {{- /* The kernel mounts a jail's /proc only where the container's own is not masked, and Kubernetes
  unmasks it only in a user namespace. No capability is needed. */}}
  hostUsers: false
  {{- with $sandbox.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
container:
  securityContext:
    procMount: Unmasked
    {{- range $key, $profile := pick $sandbox "seccompProfile" "appArmorProfile" }}
    {{- if $profile }}
    {{ $key }}: {{ ternary $profile (pick $profile "type") (eq $profile.type "Localhost") | toJson }}
    {{- end }}
    {{- end }}
volumeMounts:
  - {name: cache, mountPath: /var/cache/deft}
volumes:
  - {name: cache, emptyDir: {sizeLimit: {{ quote $sandbox.cacheSize }}}}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata: {{- include "deft.metadata" (list $ "sandbox") | nindent 2 }}
spec:
  {{- include "deft.replicated" (list $ "sandbox") | nindent 2 }}
  template: {{- include "deft.servicePod" (list $ "sandbox" (include "deft.sandboxPod" $)) | nindent 4 }}
