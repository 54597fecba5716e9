# Boots real systemd over throw-away directories, to run the Python module $2 with $1.
# $3 becomes /opt/motorcade.
# Only for the guest kernel of test_service.py.
set -e
grep -q rootfstype=hostfs /proc/cmdline
insmod "$(find /usr/lib/uml/modules -name overlay.ko | head -n 1)"
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for place in /etc /opt /usr/local/bin /var; do
    mkdir -p /run/upper$place /run/work$place
    mount -t overlay overlay -o lowerdir=$place,upperdir=/run/upper$place,workdir=/run/work$place $place
done
# None of this machine's own services, only the journal.
for place in /etc/systemd/system /lib/systemd/system/*.wants /lib/systemd/system-generators; do
    mount -t tmpfs -o mode=755 tmpfs $place
done
mkdir -p /opt/motorcade
mount --bind "$3" /opt/motorcade
test -s /etc/machine-id || systemd-id128 new >/etc/machine-id
cat >/etc/systemd/system/trial.service <<UNIT
[Unit]
Wants=systemd-journald.service
After=systemd-journald.service
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
WorkingDirectory=$PWD
Environment=PYTHONDONTWRITEBYTECODE=1 TMPDIR=/run HOME=/run
ExecStart=$1 -u -m $2
StandardOutput=append:/run/trial.log
UNIT
status=0
container=trial unshare --pid --fork --mount-proc /lib/systemd/systemd --unit=trial.service --show-status=no || status=$?
cat /run/trial.log
exit $status
