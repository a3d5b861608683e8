{{- define "deft.registryPod" -}}
volumeMounts:
  - {name: data, mountPath: /var/lib/deft}
{{- end -}}

apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "deft.metadata" (list $ "registry") | nindent 2 }}
spec:
  # A second pod would be a second, different registry.
  replicas: 1
  serviceName: {{ include "deft.name" (list $ "registry") }}
  # Under the default, a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "deft.selector" (list $ "registry") | nindent 6 }}
  template: {{- include "deft.servicePod" (list $ "registry" (include "deft.registryPod" $)) | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.registry.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.registry.storage.size }}}
