# Before applying this, you need:
# - the KubeRay operator;
# - the secret that kubernetes.yaml describes, and a PersistentVolumeClaim named earful-data;
# - an image named earful-ray, which holds Earful with its ray extra, the `ray` command and wget.
# Earful's front end has to run on a Ray node, so it is a second container in the head's pod.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: earful
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: { num-cpus: "0", disable-usage-stats: "true" }
    template:
      metadata:
        labels: { app: earful }
      spec:
        volumes:
          - { name: ray, emptyDir: {} }
          - { name: data, persistentVolumeClaim: { claimName: earful-data } }
        containers:
          - name: ray-head
            image: earful-ray
            volumeMounts:
              - { name: ray, mountPath: /tmp/ray }
          - name: front-end
            image: earful-ray
            command: [earful, serve, --ray, auto, --ray-cpus, "2", --ray-max-replicas, "20"]
            env:
              - name: EARFUL_API_KEY
                valueFrom:
                  secretKeyRef: { name: earful, key: api-key }
            ports:
              - { name: http, containerPort: 8080 }
            volumeMounts:
              - { name: ray, mountPath: /tmp/ray }
              - { name: data, mountPath: /data }
  workerGroupSpecs:
    - groupName: replicas
      minReplicas: 1
      maxReplicas: 10
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: earful-ray
              resources:
                limits: { cpu: "4", memory: 8Gi }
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
        - port: 8080
