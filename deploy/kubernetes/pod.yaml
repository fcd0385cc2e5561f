# What the four deployments share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  # The second copy stands by. For the API, both serve.
  replicas: 2
  # An old standby must not take over with the old config, or on an upgraded store.
  strategy: { type: Recreate }
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9420"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: onefold }
          matchLabelKeys: [app.kubernetes.io/component]
      containers:
        - name: onefold
          image: onefold
          env:
            - { name: ONEFOLD_MONITOR, value: "0.0.0.0:9420" }
            - { name: ONEFOLD_LOG_FORMAT, value: json }
          envFrom:
            - secretRef: { name: onefold-passwords }
          ports:
            - { name: monitor, containerPort: 9420 }
          livenessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: monitor }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/onefold, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: onefold }
              - secret: { name: onefold-authority }
        # Sweeps and deliveries pass through temporary files.
        - name: scratch
          emptyDir: { sizeLimit: 10Gi }
