FROM debian:stable-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
COPY sshd_config /etc/ssh/sshd_config
COPY --chmod=755 start.sh /usr/local/bin/start.sh
CMD ["start.sh"]
