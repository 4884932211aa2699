# Eight pods on one plan. The image needs ctx, git, the agent and your toolchain. The secret `ctx` holds
# ANTHROPIC_API_KEY, and GIT_URL with a token that may push. The pod is the only sandbox here, so an agent can read
# that token: limit it to this repository, and protect your main branch.
# This file is valid against the Kubernetes schema, but has not been run on a cluster.
apiVersion: batch/v1
kind: Job
metadata:
  name: ctx-run
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  # A pod that ends as blocked must not take the others down, nor start again with a new budget.
  backoffLimitPerIndex: 0
  podFailurePolicy:
    rules:
      # One that is evicted is replaced.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # On TERM, a run pushes its unfinished edits and gives up its leases.
      terminationGracePeriodSeconds: 120
      containers:
        - name: ctx
          image: example.com/your/image:latest
          workingDir: /work
          command: [sh, -ec]
          args:
            - |
              git clone "$GIT_URL" project && cd project
              git config user.name "ctx run" && git config user.email "ctx@example.com"
              exec ctx run --tool claude --branch night --remote origin --jobs 2 \
                --setup "npm ci" --gate "npm test" --max-cost 10 --max-time 8h
          envFrom:
            - secretRef:
                name: ctx
          resources:
            requests: { cpu: "2", memory: 4Gi }
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - { name: work, emptyDir: {} }
