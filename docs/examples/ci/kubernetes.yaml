# The init container copies the adapter, verifies the copy and activates it. If the gate refuses,
# the server never starts. The server sees only that copy, so the source cannot change under it.
# Replace the three YOUR_ names. FINGERPRINT is what `provgate fingerprint` prints for the release.
apiVersion: v1
kind: Pod
metadata:
  name: model-server
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
  initContainers:
    - name: provgate
      image: YOUR_PROVGATE_IMAGE
      command: [provgate, activate, prod, /models/my-lora]
      args: [--expect, $(FINGERPRINT), --policy, production, --home, /provgate, --no-cache]
      env:
        - name: FINGERPRINT
          value: YOUR_FINGERPRINT
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
      volumeMounts:
        - {name: models, mountPath: /models, readOnly: true}
        - {name: provgate, mountPath: /provgate}
  containers:
    - name: server
      image: YOUR_SERVER_IMAGE # have it load /provgate/slots/prod
      volumeMounts:
        - {name: provgate, mountPath: /provgate, readOnly: true}
  volumes:
    - name: models
      persistentVolumeClaim: {claimName: models, readOnly: true}
    - name: provgate
      emptyDir: {}
