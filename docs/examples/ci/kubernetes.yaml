# The init container takes a model from a registry, checks who signed it and activates it. If the
# gate refuses, the server never starts. The server sees only the verified copy.
# Replace the three YOUR_ names, and create the key and the pull secret:
#   kubectl create configmap model-signer --from-file=release.pub
#   kubectl create secret docker-registry model-registry --docker-server=... --docker-username=...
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
      command: [provgate, activate, prod, $(MODEL)]
      args: [--key, /signer/release.pub, --policy, production, --home, /provgate, --no-cache]
      env:
        - {name: MODEL, value: "oci://YOUR_REGISTRY/models/my-lora:v3"}
        - {name: DOCKER_CONFIG, value: /registry}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
      volumeMounts:
        - {name: signer, mountPath: /signer, readOnly: true}
        - {name: registry, mountPath: /registry, readOnly: true}
        - {name: provgate, mountPath: /provgate}
        - {name: scratch, mountPath: /tmp} # tar layers are unpacked here
  containers:
    - name: server
      image: YOUR_SERVER_IMAGE # have it load /provgate/slots/prod
      volumeMounts:
        - {name: provgate, mountPath: /provgate, readOnly: true}
  volumes:
    - name: signer
      configMap: {name: model-signer}
    - name: registry
      secret:
        secretName: model-registry
        items: [{key: .dockerconfigjson, path: config.json}]
    - name: provgate
      emptyDir: {}
    - name: scratch
      emptyDir: {}
