{{- range $part := list "agent" "registry" "sandbox" }}
{{- $service := (get $.Values $part).service | default dict }}
---
apiVersion: v1
kind: Service
metadata: {{- include "deft.metadata" (list $ $part) | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if eq $part "sandbox" }}
  # Callers learn every pod's address, and prefer the one that has a thread's files.
  clusterIP: None
  {{- else }}
  type: {{ $service.type }}
  {{- end }}
  selector: {{- include "deft.selector" (list $ $part) | nindent 4 }}
  ports:
    - name: grpc
      port: {{ include "deft.port" (list $ $part) }}
      targetPort: grpc
      appProtocol: {{ ternary "grpc" "tls" (eq $.Values.tls.mode "mesh") }}
    {{- if and (eq $part "registry") ($.Values.config.registry).hosting }}
    - name: hosting
      port: {{ include "deft.port" (list $ "hosting") }}
      appProtocol: {{ ternary "http" "https" (eq $.Values.tls.mode "mesh") }}
    {{- end }}
{{- end }}
