apiVersion: apps/v1
kind: Deployment
metadata:
  name: transformer
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: transformer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: transformer }
    spec:
      containers:
        - name: onefold
          args: [transformer]
          # It holds every record in memory, and so will its standby.
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { memory: 4Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: transformer
spec:
  maxUnavailable: 1
  # A pod that waits for a server is not ready, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: transformer }
