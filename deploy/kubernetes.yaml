# Set the image, the bucket and the number of workers. docs/operations.md creates the secrets.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: n3c}
    data:
      N3C_HOME: /project/n3c
      N3C_LAKE__LOCATION: s3://commons/lake
      N3C_CLUSTER__SCHEDULER: tls://n3c-scheduler:8786
      N3C_CLUSTER__CA_FILE: /tls/dask-ca.pem
      N3C_CLUSTER__CERTIFICATE_FILE: /tls/dask.pem
      N3C_CLUSTER__KEY_FILE: /tls/dask.key
      DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
      DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/dask-ca.pem
      DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/dask.pem
      DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/dask.key
      DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/dask.pem
      DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/dask.key

  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: n3c-project}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 200Gi}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: n3c}
    spec:
      # There must never be two daemons.
      strategy: {type: Recreate}
      selector: {matchLabels: {app: n3c}}
      template:
        metadata: {labels: {app: n3c}}
        spec:
          enableServiceLinks: false
          securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          initContainers:
            - &dagster
              name: init
              image: &image n3c-assets:latest
              command: [sh, -c, "test -f n3c/n3c.toml || n3c init n3c"]
              envFrom:
                - configMapRef: {name: n3c}
                - secretRef: {name: n3c-lake}
                - secretRef: {name: n3c-dagster}
              volumeMounts:
                - {name: project, mountPath: /project}
                - &tls-mount {name: tls, mountPath: /tls}
          containers:
            - {<<: *dagster, name: webserver, command: [n3c, up, --only, webserver]}
            - {<<: *dagster, name: daemon, command: [n3c, up, --only, daemon]}
          volumes:
            - {name: project, persistentVolumeClaim: {claimName: n3c-project}}
            - &tls {name: tls, secret: {secretName: n3c-dask}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: n3c-scheduler}
    spec:
      strategy: {type: Recreate}
      selector: {matchLabels: {app: n3c-scheduler}}
      template:
        metadata: {labels: {app: n3c-scheduler}}
        spec:
          enableServiceLinks: false
          containers:
            - name: scheduler
              image: *image
              command:
                [dask, scheduler, --protocol, tls, --host, $(POD_ADDRESS), --port, "8786",
                 --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: [{name: POD_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
              envFrom: [{configMapRef: {name: n3c}}]
              volumeMounts: [*tls-mount]
          volumes: [*tls]

  - apiVersion: v1
    kind: Service
    metadata: {name: n3c-scheduler}
    spec:
      selector: {app: n3c-scheduler}
      ports: [{port: 8786}]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: n3c-worker}
    spec:
      replicas: 8
      selector: {matchLabels: {app: n3c-worker}}
      template:
        metadata: {labels: {app: n3c-worker}}
        spec:
          enableServiceLinks: false
          containers:
            - name: worker
              image: *image
              command:
                [dask, worker, "tls://n3c-scheduler:8786", --nthreads, "1", --memory-limit, 8GB,
                 --local-directory, /scratch, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              envFrom: [{configMapRef: {name: n3c}}, {secretRef: {name: n3c-lake}}]
              resources: {requests: {cpu: "1", memory: 9Gi}, limits: {memory: 9Gi}}
              volumeMounts: [*tls-mount, {name: scratch, mountPath: /scratch}]
          volumes: [*tls, {name: scratch, emptyDir: {}}]
