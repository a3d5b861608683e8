{{- define "deft.agentPod" -}}
env:
  - name: DEFT_POSTGRES_URL
    valueFrom:
      secretKeyRef:
        name: {{ .Values.agent.postgres.secret | default (include "deft.name" (list $ "postgres")) | quote }}
        key: {{ .Values.agent.postgres.key | quote }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata: {{- include "deft.metadata" (list $ "agent") | nindent 2 }}
spec:
  {{- include "deft.replicated" (list $ "agent") | nindent 2 }}
  template: {{- include "deft.servicePod" (list $ "agent" (include "deft.agentPod" $)) | nindent 4 }}
