apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetdoor
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetdoor
