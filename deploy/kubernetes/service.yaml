apiVersion: v1
kind: Service
metadata:
  name: fleetdoor
spec:
  selector:
    app.kubernetes.io/name: fleetdoor
  ports:
    - { name: http, port: 8200, targetPort: http }
