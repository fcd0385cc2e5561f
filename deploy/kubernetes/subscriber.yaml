apiVersion: apps/v1
kind: Deployment
metadata:
  name: subscriber
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: subscriber }
  template:
    metadata:
      labels: { app.kubernetes.io/component: subscriber }
    spec:
      containers:
        - name: onefold
          args: [subscriber]
          # Memory grows with the number of sources, and not with their rows.
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 512Mi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: subscriber
spec:
  maxUnavailable: 1
  # A pod that waits for a server is not ready, and must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: subscriber }
