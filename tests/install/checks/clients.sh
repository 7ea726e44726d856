# shellcheck shell=bash
# Clients that share nothing with the daemon but its socket.

check_client_in_namespaces() {
    start_service
    build_consumer
    # All that its root holds is the program, its libraries and the socket's folder.
    mkdir -p root/run/gantry
    cp consumer root
    ldd consumer | grep -o '/[^ ]*' | xargs cp --parents --target-directory root
    mount --bind --read-only /run/gantry root/run/gantry
    local contained=(unshare --mount --pid --ipc --net --fork --root root --setuid 2000)
    same "$CONSUMER_OUTPUT" "$("${contained[@]}" --setgid "$(id --group gantry)" /consumer \
        </usr/share/gantry/examples/saxpy.ptx)"
    refused 'consumer: .*2000' "${contained[@]}" --setgid 2000 /consumer
}

check_client_through_socat() {
    install_package
    start_daemon
    build_consumer
    socat UNIX-LISTEN:forwarded.sock,fork UNIX-CONNECT:/run/gantry/gantry.sock &
    export GANTRY_SOCKET=forwarded.sock
    eventually gantry status
    serves /usr
    same $'frames: socket\nsum: 4500000\nhost buffer: unsupported\nexport: unsupported' \
        "$(./consumer </usr/share/gantry/examples/saxpy.ptx)"
}
