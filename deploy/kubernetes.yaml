# Gateways and GPU workers on your own PostgreSQL and bucket. docs/cluster.md has the steps and the two secrets.
# It is checked against the Kubernetes schema, and has not been run on a cluster.

apiVersion: v1
kind: ConfigMap
metadata:
  name: cosmos-gateway
data:
  # The password is PGPASSWORD, in the secret cosmos-credentials.
  COSMOS_GATEWAY_DATABASE_URL: postgresql://cosmos@postgres/cosmos
  COSMOS_GATEWAY_STORAGE_URL: s3://cosmos
  # Add AWS_ENDPOINT_URL if the bucket is not Amazon's.
  AWS_REGION: us-east-1
  COSMOS_GATEWAY_GENERATOR: nvidia/Cosmos3-Nano
  # For chat, name the model here and list its vLLM servers in COSMOS_GATEWAY_REASONER_URLS.
  COSMOS_GATEWAY_REASONER: none
---
apiVersion: v1
kind: Service
metadata:
  name: cosmos-gateway
spec:
  selector: { app: cosmos-gateway }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cosmos-gateway
spec:
  replicas: 2
  # Two releases must not use the database at the same time.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: cosmos-gateway }
  template:
    metadata:
      labels: { app: cosmos-gateway }
    spec:
      terminationGracePeriodSeconds: 60
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: gateway
          image: registry.example/cosmos-gateway:0.1.0
          args: [serve, --generator-replicas, "0"]
          envFrom:
            - configMapRef: { name: cosmos-gateway }
            - secretRef: { name: cosmos-credentials }
            - secretRef: { name: cosmos-api-keys }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
          # /v1/health/ready fails while there is no worker, when a gateway can still queue jobs and serve results.
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: models, mountPath: /models }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: models, emptyDir: {} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cosmos-worker
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: cosmos-worker }
  template:
    metadata:
      labels: { app: cosmos-worker }
    spec:
      terminationGracePeriodSeconds: 60
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      # Gives the pod an init process, which reaps the children of an engine that has died.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: registry.example/cosmos-gateway:0.1.0-cuda
          args: [worker]
          env:
            # Gateways send robots' calls to this address.
            - name: COSMOS_GATEWAY_CALL_HOST
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          envFrom:
            - configMapRef: { name: cosmos-gateway }
            - secretRef: { name: cosmos-credentials }
          # Also request the host memory that `cosmos-gateway plan` prints for your GPU and model.
          resources:
            limits: { nvidia.com/gpu: "1" }
          # A worker has no HTTP port. It restarts its engines itself, and holds this lock while it runs.
          startupProbe:
            exec: &holds-its-lock
              command: [sh, -c, "flock --nonblock /data/gateway-scratch/*/lock true; [ $? = 1 ]"]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            exec: *holds-its-lock
            periodSeconds: 15
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: models, mountPath: /models }
            - { name: cache, mountPath: /cache }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: data, emptyDir: {} }
        # Use persistent volumes for these two, so that a new pod need not download the weights and compile again.
        - { name: models, emptyDir: {} }
        - { name: cache, emptyDir: {} }
        - { name: shared-memory, emptyDir: { medium: Memory, sizeLimit: 8Gi } }
