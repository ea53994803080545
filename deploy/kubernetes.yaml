# Before applying this:
# - docker build -t earful:0.1.0 . (load it into the cluster, or push it and name it below)
# - kubectl create secret generic earful --from-literal=api-key=...
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: earful
spec:
  serviceName: earful
  replicas: 1 # with more, only the pod that accepted a job could answer for it
  selector:
    matchLabels: { app: earful }
  template:
    metadata:
      labels: { app: earful }
    spec:
      terminationGracePeriodSeconds: 20 # keep this longer than --shutdown-grace (10 s)
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: earful
          image: earful:0.1.0
          imagePullPolicy: IfNotPresent
          args: [serve, --model, auto, --log-format, json]
          env:
            - name: EARFUL_API_KEY
              valueFrom:
                secretKeyRef: { name: earful, key: api-key }
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            limits: { cpu: "4", memory: 4Gi }
          startupProbe:
            httpGet: { path: /health, port: http }
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /health, port: http }
          livenessProbe:
            httpGet: { path: /health, port: http }
            failureThreshold: 6
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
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
  selector: { app: earful }
  ports:
    - { port: 8080, targetPort: http }
