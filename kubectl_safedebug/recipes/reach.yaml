version: 1
description: Follow a connection from its name to the reply, as the pod sees it
params:
  to:
    description: HOST:PORT, or an http or https URL
    pattern: |
      (?xa)
      (https?://([^\s/?#@]+@)? | (?=[^/?#]*:\d+$))     # with no scheme, a port and nothing after it
      (\w[\w.-]* | \[[\da-fA-F:.]+\])
      (:([1-9]\d{0,3} | [1-5]\d{4} | 6[0-4]\d{3} | 65[0-4]\d\d | 655[0-2]\d | 6553[0-5]))?
      ([/?#][!-~]*)?
options:
  image: nicolaka/netshoot:v0.14
  # The target may have an /etc/hosts of its own. The network is the pod's, so this also works while the target is down.
  run-as: target
include: [target]
steps:
  - name: from the name to the reply
    tools: [curl]
    timeout: 60s
    findings: '^(?P<check>\w+) +(FAILED|SLOW) +(?P<message>.*)'
    run: |
      # Marks it to be ended from below: a subshell's orphan would become the application's zombie.
      trap '' WINCH
      case $PARAM_TO in http://* | https://*) url=$PARAM_TO ;; *) url=telnet://$PARAM_TO ;; esac
      place=${url#*://}
      place=${place%%[/?#]*}
      place=${place##*@}
      case $place in
        *:*[0-9]) host=${place%:*} port=${place##*:} ;;
        *) host=$place port=80; case $url in https:*) port=443 ;; esac ;;
      esac

      # passed STAGE WORDS: curl's times all count from the start, so a stage's own is what it adds.
      before=0
      passed() {
        since=$(field "=$1 " | awk '{ printf "%d", $1 * 1000 }') verdict=ok
        own=$((since > before ? since - before : 0)) before=$((since > before ? since : before))
        [ "$own" -lt 1000 ] || verdict=SLOW
        printf '%-8s %-7s %s (%s ms)\n' "$1" "$verdict" "$2" "$own"
      }
      failed() { printf '%-8s FAILED  %s\n%-16s %s\n' "$1" "$2" '' "$3"; exit 1; }
      field() { printf '%s\n' "$said" | sed -n "s/^$1//p" | tr -d '\r' | tr -c ' -~\n' '?' | head -n "${2:-1}"; }
      own_address=$(awk -v host="$host" '{ sub(/#.*/, ""); for (at = 2; at <= NF; at++) if (tolower($at) == tolower(host)) { print $1; exit } }' \
        "${TARGET_ROOT:-}/etc/hosts" 2>/dev/null)
      case $own_address in *[!0-9a-fA-F:.]*) own_address='' ;; *:*) own_address="[$own_address]" ;; esac
      # try SECONDS URL: the body is not kept.
      try() {
        said=$(curl --silent --show-error --verbose --globoff --noproxy '*' --connect-timeout "$1" --max-time "$1" \
          ${own_address:+--resolve "$host:$port:$own_address"} \
          --output /dev/null --url "$2" --write-out '\n=ip %{remote_ip}\n=name %{time_namelookup}
      =connect %{time_connect}\n=tls %{time_appconnect}\n=reply %{time_starttransfer}\n=status %{http_code}
      =bytes %{size_download}\n' 2>&1 </dev/null)
        code=$?
        error=$(field 'curl: ([0-9]*) ')
      }
      connected() { printf '%s\n' "$said" | grep -qE '^\* (Connected to|Established connection to)'; }

      # Many servers wait for the client to speak first, so a bare port gets little time unless connecting takes it.
      case $url in telnet:*) try 2 "$url"; connected || [ "$code" != 28 ] || try 10 "$url" ;; *) try 10 "$url" ;; esac

      addresses=$(field '\* *Trying ' 4 | sed 's/:[0-9]*\.\.\.$//' | tr '\n' ' ')
      resolver=$(awk '$1 == "nameserver" || $1 == "search" { printf "%s%s", gap, $0; gap = "; " }' /etc/resolv.conf)
      [ "$code" != 3 ] || failed name "$error" 'Check how the address is written.'
      [ "$addresses" ] || [ "$code" = 7 ] || case $code in
        28) failed name "$host: no DNS server answered in time" "The pod has: $resolver. Does a NetworkPolicy allow port 53?" ;;
        *) failed name "$host has no address: $error" "The pod has: $resolver. Check the Service's name and namespace." ;;
      esac
      passed name "$host is ${addresses% }"

      connected || case $said in
        *[Rr]efused*) failed connect "port $port refused the connection" 'Nobody listens there, or the Service has no ready endpoints.' ;;
        *nreachable* | *'No route'*) failed connect "there is no route to $host" 'The address is gone, or the pod lacks that IP family.' ;;
        *) failed connect "port $port did not answer: $error" 'A NetworkPolicy or a firewall drops the packets, or the host is down.' ;;
      esac
      passed connect "port $port of $(field '=ip ')"

      case $url in
        https:*)
          case $code in
            77) failed tls 'the debug image has no certificate authorities' 'Use an image that has them.' ;;
            60) failed tls "$error" "This was checked against the debug image's authorities. The application may trust others." ;;
          esac
          # With TLS 1.3 the handshake is over before the server objects, and it may then just hang up.
          case $(field '=status '):$said in
            000:*'Request CERT'* | 000:*'certificate required'*)
              [ "$code" = 28 ] || failed tls 'the server wants a client certificate' 'The application, or its mesh, may have one.' ;;
          esac
          [ "$(field '=tls ')" != 0.000000 ] || failed tls "$error" 'The port may not speak TLS, or may want a client certificate.'
          passed tls "$(field '\* SSL connection using '), valid until $(field '\* *expire date: ')"
          ;;
        telnet:*)
          if [ "$(field '=bytes ')" != 0 ]; then
            passed reply "the server sent $(field '=bytes ') bytes unasked"
          elif [ "$code" = 28 ]; then
            passed reply 'the connection stays open, and the server waits for a request'
          else
            failed reply 'the connection was closed without a word' 'A proxy, such as the sidecar of a mesh, may have accepted it with nobody behind.'
          fi
          exit 0
          ;;
      esac

      status=$(field '=status ')
      case $status in
        000) failed reply "no HTTP reply came: $error" 'The server hangs, or speaks another protocol on this port.' ;;
        5*) failed reply "HTTP $status" 'The network works. The server, or a proxy before it, gave this answer.' ;;
      esac
      passed reply "HTTP $status"
