apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetdoor
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetdoor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetdoor
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 55 # the pause below, drain_timeout, and time to stop the apps
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fleetdoor
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001 # the same for every container: an app's socket is open to its own user alone
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      # Each app is a sidecar, which starts before the door and stops after the door has drained.
      # Every pod has its own copy, so an app must keep its state elsewhere.
      initContainers:
        - name: policies
          image: fleetdoor
          restartPolicy: Always
          command: [python, -m, subsystems.policies]
          env:
            - name: FLEETDOOR_SOCKET
              value: /run/apps/policies.sock
          volumeMounts:
            - { name: sockets, mountPath: /run/apps }
          startupProbe:
            exec:
              command: [test, -S, /run/apps/policies.sock]
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: door
          image: fleetdoor
          args: [serve, /etc/fleetdoor/fleetdoor.toml]
          envFrom:
            - secretRef:
                name: fleetdoor
          ports:
            - { name: http, containerPort: 8200 }
          volumeMounts:
            - { name: config, mountPath: /etc/fleetdoor, readOnly: true }
            - { name: sockets, mountPath: /run/apps }
            - { name: state, mountPath: /var/lib/fleetdoor }
            - { name: tmp, mountPath: /tmp }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              sleep:
                seconds: 5 # a draining door refuses new calls, so the Service must stop sending them first
          resources:
            requests: { cpu: 500m, memory: 192Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: config
          configMap:
            name: fleetdoor
        - name: sockets
          emptyDir: { medium: Memory }
        - name: state # keys and the audit log are in PostgreSQL
          emptyDir: {}
        - name: tmp
          emptyDir: {}
