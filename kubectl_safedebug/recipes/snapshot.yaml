version: 1
description: Save the state of the pod and of its processes, and say what is wrong with it
options:
  image: busybox:1.37.0
  run-as: target
  evidence: true
include: [target]
steps:
  - name: processes
    save: processes.txt
    on-failure: continue
    timeout: 60s
    if: target_pids
    run: |
      # Marks it to be ended from below, and not by Ctrl-C: awk's orphan would become the application's zombie.
      trap '' INT WINCH
      target_pids
      # Of a command line only what is known to hold no secret leaves the pod, by the rules of --evidence.
      # shellcheck disable=SC2086
      LC_ALL=C awk '
        function argument(word, size) {
          if (word ~ /^(--?|--[a-z][a-z.-]*|-(jar|cp|classpath|server)|-XX:[+-][A-Za-z0-9_]+)$/) return word
          if (word ~ /^(-X(mx|ms|mn|ss)|-XX:[A-Za-z0-9_]+=|--(port|workers|threads|timeout|max-old-space-size)=)[0-9.]+[kmgKMG]?$/) return word
          size = match(word, /^(--|-D|-XX:)[A-Za-z][A-Za-z0-9_.-]*=/) ? RLENGTH : word ~ /^-[A-Za-z]/ ? 2 : 0
          if (substr(word, size + 1) ~ "^([A-Za-z0-9_./-]+[.](jar|py|js|rb|php|sh|conf|ini|json|toml|yaml|yml))?$") return word
          return substr(word, 1, size) "<redacted>"
        }
        function program(word, first) {
          first = index(word, " ") ? substr(word, 1, index(word, " ") - 1) : word
          if (first !~ "^[A-Za-z0-9_./+-]+:?$") first = "[" name "]"
          return first == word ? word : first " <redacted>"
        }
        function command(pid, reader, word, seen, text) {
          reader = "exec tr \"\\000\\n\" \"\\n?\" 2>/dev/null </proc/" pid "/cmdline"
          while (seen < 100 && (reader | getline word) > 0) if (word != "") text = seen++ ? text " " argument(word) : program(word)
          close(reader)
          return seen ? text (seen < 100 ? "" : " ...") : "[" name "]"
        }
        BEGIN {
          format = "%7s %7s %6s %-5s %7s %9s %s\n"
          printf format, "PID", "PARENT", "UID", "STATE", "THREADS", "RSS_KIB", "COMMAND"
          for (each = 1; each < ARGC; each++) {
            split("", is)
            status = "/proc/" ARGV[each] "/status"
            while ((getline line < status) > 0) { split(line, words); is[words[1]] = words[2]; if (line ~ /^Name:/) name = substr(line, 7) }
            close(status)
            gsub(/[^ -~]/, "?", name)
            if (is["Pid:"]) printf format, is["Pid:"], is["PPid:"], is["Uid:"], is["State:"], is["Threads:"], is["VmRSS:"] + 0, command(ARGV[each])
          }
        }' $pids

  - name: limits
    save: limits.txt
    on-failure: continue
    timeout: 60s
    if: target_pids
    run: |
      target_memory && echo "memory: $memory bytes held, limit $memory_limit (0 is none)"
      target_cpu && echo "cpu: limit ${cpu_limit}m (0 is none), throttled in $cpu_throttled of $cpu_periods periods"
      echo
      cat "/proc/$TARGET_PID/limits"

  - name: sockets
    save: sockets.txt
    on-failure: continue
    timeout: 60s
    run: netstat -tuan 2>/dev/null || cat /proc/net/tcp* /proc/net/udp*

  - name: mounts
    save: mounts.txt
    on-failure: continue
    timeout: 60s
    if: target_pids
    run: |
      # The source and the options of a network file system may hold its password.
      LC_ALL=C awk '{
        if ($1 !~ "^[A-Za-z0-9_./-]+(:/[A-Za-z0-9_./-]*)?$") $1 = "<redacted>"
        kept = withheld = ""
        for (each = 1; each <= split($4, options, ","); each++) {
          if (options[each] ~ /^(r[ow]|no(suid|dev|exec|atime)|relatime|sync|hard|soft|(size|nr_inodes|mode|[ug]id|vers|timeo)=[0-9.]+k?)$/) kept = kept "," options[each]
          else withheld = ",<redacted>"
        }
        $4 = substr(kept withheld, 2)
        gsub(/[^ -~]/, "?")
        print
      }' "/proc/$TARGET_PID/mounts"

  - name: conclusions
    health: true
    findings: '^- \*\*(?P<check>[\w-]+)\*\*: (?P<message>.*)'
    tools: [awk, stat]
    timeout: 2m
    run: |
      # Marks it to be ended from below: a subshell's orphan would become the application's zombie.
      trap '' WINCH
      nl='
      '
      findings=$POD_HEALTH vitals='' unchecked=''
      finding() { findings="$findings- **$1**: $2$nl"; }
      vital() { vitals="$vitals- $1$nl"; }
      skip() { unchecked="$unchecked- $1$nl"; }
      count() { counted=$#; }
      mib() { echo "$(($1 / 1048576)) MiB"; }
      # Sets $quoted to a name that the application chose, as Markdown code that no terminal or browser can act on.
      quote() {
        case $1 in *[!A-Za-z0-9_./:\ -]*) set -- "$(printf %s "$1" | LC_ALL=C tr -c 'A-Za-z0-9_./: @+=,()-' '?')" ;; esac
        quoted="\`$1\`"
      }
      name_of() { { read -r name <"/proc/$1/comm"; } 2>/dev/null; quote "${name:-?}"; name=''; }

      # Sets $zombies to PID:PARENT for each. They are in the last line, since a name may hold a newline.
      find_zombies() {
        zombies=''
        for pid in $pids; do
          { line=''; while read -r more; do line=$more; done <"/proc/$pid/stat"; } 2>/dev/null
          line=${line##*) }
          case $line in 'Z '*) line=${line#Z } zombies="$zombies $pid:${line%% *}" ;; esac
        done
      }

      check_memory() {
        target_memory || { skip 'Memory: it could not be read.'; return; }
        [ "$memory_limit" != 0 ] || { vital "Memory: $(mib "$memory"), with no limit."; return; }
        words="$(mib "$memory") of its limit of $(mib "$memory_limit") ($((memory * 100 / memory_limit))%), not counting cache"
        vital "Memory: $words."
        [ $((memory * 100 / memory_limit)) -lt 85 ] || finding memory "Memory is near the limit, at which it is OOM-killed: it holds $words."
      }

      # The pod's quota may run out just before the container's own, and then only the use shows it.
      check_cpu() {
        target_cpu
        clock
        began=$now used=$cpu_used periods=$cpu_periods throttled=$cpu_throttled
        sleep 2
        target_cpu
        clock
        used=$(((cpu_used - used) / (now - began))) periods=$((cpu_periods - periods)) throttled=$((cpu_throttled - throttled))
        [ "$TARGET_ROOT" ] || skip 'CPU throttling: the files of the target cannot be read.'
        [ "$cpu_limit" != 0 ] || { vital "CPU: ${used}m over 2s."; return; }
        words="${used}m of its limit of ${cpu_limit}m over 2s, throttled in $throttled of $periods periods"
        vital "CPU: $words, and in $cpu_throttled of $cpu_periods since its start."
        # We may be taking a quarter of the pod's quota ourselves, and the target's own count of throttling misses that.
        if [ "$periods" -ge 10 ] && { [ $((throttled * 4)) -ge "$periods" ] || [ $((used * 100 / cpu_limit)) -ge 65 ]; }; then
          finding cpu "It uses most or all of the CPU that it may: $words."
        fi
      }

      check_descriptors() {
        fullest=-1 hidden=0
        for pid in $pids; do
          case "$zombies" in *" $pid:"*) continue ;; esac
          [ -r "/proc/$pid/fd" ] || { hidden=$((hidden + 1)); continue; }
          count /proc/"$pid"/fd/*
          limit=''
          { while read -r _ what _ limit _; do [ "$what" != open ] || break; done <"/proc/$pid/limits"; } 2>/dev/null
          case $limit in '' | 0 | *[!0-9]*) continue ;; esac
          [ $((counted * 100 / limit)) -gt "$fullest" ] || continue
          name_of "$pid"
          fullest=$((counted * 100 / limit)) words="$quoted (PID $pid) has $counted open, and its limit is $limit"
        done
        [ "$hidden" = 0 ] || skip "File descriptors: those of $hidden processes cannot be read."
        [ "$fullest" -lt 0 ] || vital "File descriptors: $words."
        [ "$fullest" -lt 80 ] || finding descriptors "File descriptors are running out: $words."
      }

      # A dead network file system would block us for ever.
      check_disks() {
        [ "$TARGET_ROOT" ] || { skip 'Disks: the files of the target cannot be read.'; return; }
        while read -r _ path type options _; do
          case $path:$options in /proc[/:]* | /sys[/:]* | /dev:* | /dev/pts:* | /dev/mqueue:* | *:ro | *:ro,*) continue ;; esac
          case $path in *\\*) path=$(printf %b "$(printf %s "$path" | sed 's/\\/\\0/g')") ;; esac
          quote "$path"
          case $type in nfs* | cifs | smb* | ceph | fuse.* | glusterfs | 9p) skip "Disk $quoted: it is on the network (${type%%.*})."; continue ;; esac
          [ -d "$TARGET_ROOT$path" ] || continue
          # shellcheck disable=SC2046
          set -- $(stat -f -c '%b %a %S %c %d' "$TARGET_ROOT$path/." 2>/dev/null)
          [ "${1:-0}" != 0 ] || continue
          words="$(mib $(($2 * $3))) free of $(mib $(($1 * $3)))"
          vital "Disk $quoted: $words."
          if [ $(($2 * 20)) -le "$1" ] && [ $(($2 * $3)) -lt 1073741824 ]; then
            finding disk "The disk of $quoted is full, or nearly: it has $words."
          elif [ "$4" != 0 ] && [ $(($5 * 50)) -le "$4" ] && [ "$5" -lt 10000 ]; then
            finding disk "The disk of $quoted can take few more files: it has $5 inodes free of $4."
          fi
        done <"/proc/$TARGET_PID/mounts"
      }

      # One that is reaped within the two seconds is ordinary.
      check_zombies() {
        earlier="$zombies " lasting=0
        find_zombies
        for each in $zombies; do
          case $earlier in *" $each "*) lasting=$((lasting + 1)) parent=${each#*:} ;; esac
        done
        [ "$lasting" != 0 ] || return 0
        name_of "$parent"
        finding zombies "Zombie processes hold on to their PIDs: it has $lasting, such as a child that $quoted (PID $parent) does not reap."
      }

      # Each nc has one of the two ways to hang up at once.
      connects() { nc -w 1 "$1" "$2" -e true || nc -z -w 1 "$1" "$2"; } </dev/null >/dev/null 2>&1

      # /proc does not tell whether an IPv6 socket takes IPv4 too.
      check_family() {
        case $POD_IP in '' | *:*) return ;; esac
        if connects ::1 "$1" && ! connects "$POD_IP" "$1"; then
          finding ipv6 "Port $1/tcp listens on IPv6 alone, and takes no connection at the pod's address, which is IPv4."
        fi
      }

      next_command() {
        case $findings in
          *OOMKilled* | *'**memory**'*) echo '--recipe memory' ;;
          *'**cpu**'*) echo '--recipe profile' ;;
          *'**not-ready**'* | *'**close-wait**'* | *'**descriptors**'* | '') echo '--recipe threads' ;;
          *'**restarted**'*) echo '--recipe until-crash' ;;
          *) echo '--in-target' ;;
        esac
      }

      check_sockets() {
        said=$(cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | sed 's/^/tcp/'; cat /proc/net/udp /proc/net/udp6 2>/dev/null | sed 's/^/udp/')
        said=$(printf '%s\n' "$said" | awk -v declared="$TARGET_PORTS" '
          function number(hex, total, at) {
            for (at = 1; at <= length(hex); at++) total = total * 16 + index("0123456789ABCDEF", substr(hex, at, 1)) - 1
            return total
          }
          { protocol = substr($0, 1, 3); $0 = substr($0, 4) }
          $1 == "sl" { next }
          { split($2, here, ":"); split($3, there, ":") }
          (protocol $4) == "tcp0A" || (protocol $4) == "udp07" {
            port = number(here[2]) "/" protocol
            if (!(port in listens)) all = all " " port
            if (length(here[1]) == 8) four[port] = 1
            listens[port] += here[1] !~ /^((0000000000000000FFFF0000)?......7F|00000000000000000000000001000000)$/
          }
          (protocol $4) == "tcp01" { established++ }
          (protocol $4) == "tcp08" { waiting++; ends["on its own port " number(here[2])]++; ends["to port " number(there[2])]++ }
          END {
            printf "Sockets: %d established, %d in CLOSE_WAIT. Listening:%s.\n", established, waiting, all ? all : " none"
            for (each = split(declared, ports, " "); each > 0; each--) {
              port = ports[each]
              if (port !~ /tcp|udp/) continue
              if (!(port in listens)) print "- **port**: Port " port " is declared, and nobody listens on it. Listening:" (all ? all : " none") "."
              else if (!listens[port]) print "- **loopback**: Port " port " is declared, and listens only on loopback, where no Service or probe can reach it."
              else if (port ~ /tcp/ && !(port in four)) print "six " port + 0
            }
            for (end in ends) if (ends[end] > most) { most = ends[end]; commonest = end }
            if (waiting >= 20) print "- **close-wait**: It does not close connections that the peer has closed: " waiting " are in CLOSE_WAIT, " most " of them " commonest "."
          }')
        vital "${said%%"$nl"*}"
        while read -r word line; do
          case $word in -) findings="$findings- $line$nl" ;; six) check_family "$line" ;; esac
        done <<END
      $said
      END
      }

      if target_pids; then
        # shellcheck disable=SC2086
        count $pids
        name_of "$TARGET_PID"
        vital "Processes: $counted. The main one is $quoted (PID $TARGET_PID)."
        find_zombies
        check_memory
        check_cpu
        check_descriptors
        check_disks
        check_zombies
      else
        skip 'Memory, CPU, file descriptors, disks, zombies and declared ports: no running target can be seen.'
      fi
      check_sockets

      printf '# Snapshot%s at %s\n\n' "${TARGET_NAME:+ of container $TARGET_NAME}" "$(date -u +%Y-%m-%dT%H:%M:%SZ)"
      printf '## Findings\n\n%s\n' "${findings:-None${unchecked:+ in what was checked}.$nl}"
      printf '## Measured\n\n%s\n' "$vitals"
      [ -z "$unchecked" ] || printf '## Not checked\n\n%s\n' "$unchecked"
      if [ "$pids" ]; then next="$DEBUG_COMMAND $(next_command)"; else next="kubectl safedebug doctor ${DEBUG_COMMAND#* * }"; fi
      printf '## Next\n\n%s\n' "$next"
