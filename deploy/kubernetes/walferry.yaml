apiVersion: apps/v1
kind: Deployment
metadata:
  name: walferry
spec:
  # A lock in each source lets one pod read it. The other stands by, and counts as ready.
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: walferry }
  template:
    metadata:
      labels: { app.kubernetes.io/name: walferry }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
    spec:
      automountServiceAccountToken: false
      # walferry takes up to 30 s to store what it has received.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: walferry }
      containers:
        - name: walferry
          image: walferry
          args: [run]
          envFrom:
            - secretRef: { name: walferry }
          ports:
            - { name: http, containerPort: 9470 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/walferry, readOnly: true }
            - { name: spool, mountPath: /var/tmp }
      volumes:
        - name: config
          configMap: { name: walferry }
        # For transactions too large for memory. Nothing in it needs to outlive the pod.
        - name: spool
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: walferry
  labels: { app.kubernetes.io/name: walferry }
spec:
  clusterIP: None
  # The metrics matter most when a pod is not ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: walferry }
  ports:
    - { name: http, port: 9470, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: walferry
spec:
  maxUnavailable: 1
  # An outage of the destination makes both pods unready, and should not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: walferry }
