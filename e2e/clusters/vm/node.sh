# The guest's life as a node. Its only peer is the API server, at 10.0.2.100:6443.
device=$(ls /sys/class/net | grep --invert-match --max-count=1 '^lo$')
ip address add 10.0.2.15/24 dev "$device"
ip link set "$device" up
ip route add default via 10.0.2.2

# With no kube-proxy, two rules stand for the `kubernetes` Service.
modprobe br_netfilter
sysctl --quiet --write net.ipv4.ip_forward=1
iptables --table nat --append PREROUTING --destination 10.96.0.1 --protocol tcp --dport 443 \
  --jump DNAT --to-destination 10.0.2.100:6443
iptables --table nat --append POSTROUTING --source 10.244.0.0/24 ! --destination 10.244.0.0/24 --jump MASQUERADE

# Real file systems for claims, each new and root's alone, as a cloud's disk is.
modprobe loop
for disk in /disks/*; do
  mount --mkdir --options loop "$disk" "/volumes/${disk##*/}" || exit
done

containerd &>/var/log/containerd.log &
until ctr version &>/dev/null; do sleep 1; done
ctr --namespace k8s.io images import /images.tar || exit

# The API server dials a node by name, and `localhost` leads to the port that qemu forwards.
kubelet --config /etc/kubernetes/kubelet.json --kubeconfig /etc/kubernetes/kubeconfig \
  --housekeeping-interval 10m --hostname-override localhost --node-ip 10.0.2.15 2>&1 | grep --line-buffered '^[EF]'
