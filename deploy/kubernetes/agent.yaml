apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: agent }
  template:
    metadata:
      labels: { app.kubernetes.io/component: agent }
    spec:
      containers:
        - name: onefold
          args: [agent]
          # Memory grows with the number of sources, and not with their rows.
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 512Mi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent
spec:
  maxUnavailable: 1
  # A pod that waits for a server is not ready, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: agent }
