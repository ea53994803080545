# Before applying this, install the KubeRay operator, and:
# - docker build --target ray -t earful:0.1.0-ray . (load it, or push it and name it below)
# - kubectl create secret generic earful --from-literal=api-key=...
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: earful
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: { num-cpus: "0", disable-usage-stats: "true" }
    template:
      spec:
        # The front end has to run on a Ray node, which it finds among the processes that it sees.
        shareProcessNamespace: true
        securityContext: { runAsNonRoot: true, fsGroup: 1000 }
        volumes:
          - { name: ray, emptyDir: {} }
          - { name: data, persistentVolumeClaim: { claimName: earful-data } }
        containers:
          - name: ray-head
            image: earful:0.1.0-ray
            imagePullPolicy: IfNotPresent
            resources:
              limits: { cpu: "2", memory: 4Gi }
            volumeMounts:
              - { name: ray, mountPath: /tmp/ray }
          # It has no readiness probe. It is ready only once workers have joined, and they may be
          # unable to reach a head whose pod is not ready.
          - name: front-end
            image: earful:0.1.0-ray
            imagePullPolicy: IfNotPresent
            command: [bash, -c]
            args:
              - |
                until ray health-check --address 127.0.0.1:6379 2>/dev/null; do sleep 2; done
                exec earful serve
            env:
              - { name: EARFUL_PORT, value: "8090" } # KubeRay gives 8080 to Ray's metrics
              - { name: EARFUL_RAY, value: auto }
              - { name: EARFUL_RAY_CPUS, value: "2" }
              - { name: EARFUL_RAY_MAX_REPLICAS, value: "20" }
              - name: EARFUL_API_KEY
                valueFrom:
                  secretKeyRef: { name: earful, key: api-key }
            ports:
              - { name: http, containerPort: 8090 }
            resources:
              limits: { cpu: "2", memory: 2Gi }
            volumeMounts:
              - { name: ray, mountPath: /tmp/ray }
              - { name: data, mountPath: /data }
  workerGroupSpecs:
    - groupName: replicas
      replicas: 1
      minReplicas: 1
      maxReplicas: 10
      rayStartParams: {}
      template:
        spec:
          securityContext: { runAsNonRoot: true, fsGroup: 1000 }
          volumes:
            - { name: data, emptyDir: {} } # each worker downloads the model for itself
          containers:
            - name: ray-worker
              image: earful:0.1.0-ray
              imagePullPolicy: IfNotPresent
              resources:
                limits: { cpu: "4", memory: 8Gi }
              volumeMounts:
                - { name: data, mountPath: /data }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: earful-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 30Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: earful
spec:
  selector: { ray.io/cluster: earful, ray.io/node-type: head }
  ports:
    - { port: 8080, targetPort: 8090 }
---
# Only Earful's port is open to the rest of the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: earful-ray
spec:
  podSelector:
    matchLabels: { ray.io/cluster: earful }
  ingress:
    - from:
        - podSelector:
            matchLabels: { ray.io/cluster: earful }
    - ports:
        - port: 8090
