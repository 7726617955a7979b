apiVersion: sluice.dev/v1
kind: Config
spec:
  heartbeat: 1h
  windows:
    - deny: "0 16 * * FRI"
      duration: 64h
      timeZone: Europe/Berlin
      reason: weekend
      clusterSelector:
        matchLabels: {tier: prod}
