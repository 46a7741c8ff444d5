#!/bin/sh
# Installs the tools that the interop suite needs on Debian 12. Run it as root.
# With --long it adds those of the long tests. A second run changes only what is missing or pinned differently.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
tools=${HEDDLE_INTEROP_TOOLS:-/opt/heddle-interop}
kms="org.apache.hadoop:hadoop-kms:3.4.2 org.slf4j:jul-to-slf4j:1.7.36"
hdfs=org.apache.hadoop:hadoop-hdfs:3.4.2
spark=pyspark==4.1.2
# Its jars hold the Hadoop 2.7.3 client.
old_spark=pyspark==2.4.8
flink=apache-flink-libraries==1.20.1
rclone=rclone=1.73.3
debian_packages="chromium fonts-wqy-microhei maven openjdk-17-jdk-headless procps prometheus python3-venv shellcheck"
debian_packages="$debian_packages bash-static busybox-static curl jq libfaketime openssl podman runc time zookeeper"
debian_packages="$debian_packages krb5-admin-server krb5-kdc krb5-user ldap-utils postgresql slapd"

install_debian_packages() {
    missing=
    for package in $debian_packages; do
        if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
            missing="$missing $package"
        fi
    done
    [ -n "$missing" ] || return 0
    # Debian starts a daemon as it installs it, unless this file forbids that.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod +x $policy
    fi
    apt-get update -qq
    # shellcheck disable=SC2086 # a list of words
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
}

# part NAME PIN COMMAND...: runs COMMAND with a fresh folder NAME as its last argument, unless PIN is already there.
part() {
    folder=$tools/$1
    pin=$2
    shift 2
    [ "$(cat "$folder/.pin" 2>/dev/null)" != "$pin" ] || return 0
    echo "Installing $folder"
    rm -rf "$folder"
    mkdir -p "$folder"
    "$@" "$folder"
    chmod -R a+rX "$folder"
    echo "$pin" >"$folder/.pin"
}

python_tools() {
    /usr/bin/python3 -m venv "$1"
    "$1/bin/pip" install -q -r "$here/requirements.txt"
}

maven_jars() {
    mvn -B -q -f "$here/$1" org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$2/lib"
}

# HDFS and its key server need more jars, which stay off the other daemons' class path.
named_jars() {
    for artifact in $1; do
        mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy -Dartifact="$artifact" \
            -DoutputDirectory="$2/lib"
    done
}

python_package() {
    "$tools/venv/bin/pip" install -q --no-deps --no-compile --no-cache-dir --target "$2" "$1"
}

conda_package() {
    micromamba create --yes --quiet --prefix "$2/env" --channel conda-forge "$1"
}

install_debian_packages
part venv "$(sha256sum <"$here/requirements.txt")" python_tools
part hadoop "$(sha256sum <"$here/pom.xml")" maven_jars pom.xml
part hdfs $hdfs named_jars $hdfs
part spark $spark python_package $spark
part hadoop2 $old_spark python_package $old_spark
part rclone $rclone conda_package $rclone
if [ "${1:-}" = --long ]; then
    part kms "$kms" named_jars "$kms"
    part flink $flink python_package $flink
    part frameworks "$(sha256sum <"$here/frameworks.xml")" maven_jars frameworks.xml
fi
ln -sfn "/usr/lib/jvm/java-17-openjdk-$(dpkg --print-architecture)" "$tools/java"
