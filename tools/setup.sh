# shellcheck shell=bash
# Sourced by the other tools: makes the conda environments and builds the project. Everything it says goes to
# standard error, so that standard output belongs to the command that follows.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${FLOWRUN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/flowrun}

# cuda_preset prints the CUDA set-up that serves the most GPUs here, the newer one if both do. It prints nothing if
# neither serves any. The driver is asked about first, since an old nvidia-smi does not know compute_cap.
cuda_preset() {
  local driver capabilities
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null || true)
  driver=$(awk '/^[0-9]+[.]/ { print int($1); exit }' <<<"$driver")
  if [[ -z $driver ]]; then return 0; fi
  if ((driver < 525)); then
    echo "flowrun: no CUDA build serves this host, whose driver is $driver; they need 525 or later" >&2
    return 0
  fi
  # It fails if one GPU does not answer, and may still list the others.
  capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true)
  awk -v driver="$driver" '
    /^[0-9]+[.][0-9]+/ {
      split($1, digits, ".")
      capability = 10 * digits[1] + digits[2]
      if (capability >= 60) served_by_12++
      if (capability >= 75 && driver >= 580) served_by_13++
    }
    END {
      if (served_by_12 == 0) exit 1
      print (served_by_12 > served_by_13 ? "cuda12" : "cuda")
    }' <<<"$capabilities" ||
    echo "flowrun: no CUDA build serves this host, where no GPU reports compute capability 6.0 or more" >&2
}

case ${FLOWRUN_CUDA:-} in
  "") preset=$(cuda_preset) && preset=${preset:-default} ;;
  0) preset=default ;;
  1) preset=$(cuda_preset) && preset=${preset:-cuda} ;;
  12) preset=cuda12 ;;
  13) preset=cuda ;;
  *)
    echo "FLOWRUN_CUDA is \"$FLOWRUN_CUDA\"; expected 0 for the CPU, 12 or 13 for that CUDA, 1 for the CUDA that" \
      "suits the host, or nothing to go by its GPUs" >&2
    exit 2
    ;;
esac
# Relative to the checkout. Builds that lie equally deep in it share their objects through ccache.
folder=${FLOWRUN_BUILD:-build}

# create_environment FILE PREFIX, with the first installer at hand, or the one that FLOWRUN_INSTALLER names.
create_environment() {
  local file=$1 prefix=$2 installer=${FLOWRUN_INSTALLER:-} candidate packages
  for candidate in micromamba mamba conda; do
    if [[ -z $installer ]] && command -v "$candidate" >/dev/null; then installer=$candidate; fi
  done
  mapfile -t packages < <(sed -n '/^dependencies:/,$ s/^  - \([^ #:]\+\)\( .*\)\?$/\1/p' "$file")
  case ${installer:-rattler} in
    micromamba)
      micromamba create --yes --quiet --root-prefix "${MAMBA_ROOT_PREFIX:-$cache/conda}" --prefix "$prefix" \
        --override-channels --channel conda-forge "${packages[@]}"
      ;;
    mamba | conda)
      "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
      ;;
    rattler)
      # pip's build environment has py-rattler already, and may have no pip.
      if [[ -n ${FLOWRUN_INSTALLER_PYTHON:-} ]]; then
        "$FLOWRUN_INSTALLER_PYTHON" "$root/tools/create_environment.py" "$prefix" "$cache/conda/rattler" "${packages[@]}"
        return
      fi
      if ! python3 -m pip --version >/dev/null 2>&1; then
        echo "flowrun needs one of micromamba, mamba, conda, or python3 with pip; install one and run this again"
        return 1
      fi
      python3 -m pip install --quiet --upgrade --target "$cache/rattler" 'py-rattler>=0.20' &&
        PYTHONPATH=$cache/rattler python3 "$root/tools/create_environment.py" "$prefix" "$cache/conda/rattler" \
          "${packages[@]}"
      ;;
    *)
      echo "FLOWRUN_INSTALLER is \"$installer\"; expected micromamba, mamba, conda or rattler"
      return 1
      ;;
  esac
}

# add_pip_packages FILE PREFIX installs the list that FILE nests under "pip:", for what conda-forge lacks.
add_pip_packages() {
  local file=$1 prefix=$2 packages
  mapfile -t packages < <(sed -n '/^  - pip:/,$ s/^    *- *\([^ #]*\).*/\1/p' "$file")
  if [[ ${#packages[@]} -gt 0 ]]; then
    "$prefix/bin/python" -I -m pip install --quiet --root-user-action ignore "${packages[@]}"
  fi
}

# environment FILE prints the prefix of the environment that FILE describes, and creates it if need be. The prefix is
# named after the file's contents, so that checkouts which need different packages never share one.
environment() {
  local file=$1 prefix
  prefix=$cache/environments/$(grep -v '^#' "$file" | sha256sum | cut -c 1-12)
  mkdir -p "$cache/environments"
  (
    flock 9
    if [[ ! -e $prefix/.complete ]]; then
      echo "flowrun: creating the environment of ${file#"$root"/} in $prefix (once)"
      rm -rf "$prefix"
      create_environment "$file" "$prefix" && add_pip_packages "$file" "$prefix" && touch "$prefix/.complete"
    fi
  ) 9>"$prefix.lock" >&2 || return 1
  echo "$prefix"
}

# python_libraries prints the prefix of a venv that adds tests/python/requirements.txt to PyTorch's wheel.
python_libraries() {
  local base file=$root/tests/python/requirements.txt prefix
  base=$(environment "$root/environment-cuda.yml") || return 1
  prefix=$base-$(grep -v '^#' "$file" | sha256sum | cut -c 1-12)
  (
    flock 9
    if [[ ! -e $prefix/.complete ]]; then
      echo "flowrun: installing ${file#"$root"/} in $prefix (once)"
      "$base/bin/python" -I -m venv --clear --system-site-packages --without-pip "$prefix" &&
        "$prefix/bin/python" -I -m pip install --quiet --requirement "$file" && touch "$prefix/.complete"
    fi
  ) 9>"$prefix.lock" >&2 || return 1
  echo "$prefix"
}

# build [TARGET...] configures $preset in $folder when needed, and builds. It is silent when there is nothing to do.
build() {
  FLOWRUN_CUDA_ENV=
  case $preset in
    cuda) FLOWRUN_CUDA_ENV=$(environment "$root/environment-cuda.yml") || return 1 ;;
    # The solver would hold the packages to this host's driver, which may be older than they are, or missing.
    cuda12) FLOWRUN_CUDA_ENV=$(CONDA_OVERRIDE_CUDA=12.9 environment "$root/environment-cuda12.yml") || return 1 ;;
  esac
  FLOWRUN_ENV=$(environment "$root/environment.yml") || return 1
  export FLOWRUN_ENV FLOWRUN_CUDA_ENV PATH=$FLOWRUN_ENV/bin:$PATH
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  mkdir -p "$root/$folder"
  (
    flock 9
    cd "$root" || exit 1
    ln -sfn "$FLOWRUN_ENV" "$folder/environment"
    configuration="$preset $FLOWRUN_ENV $FLOWRUN_CUDA_ENV $root $(sha256sum CMakePresets.json)"
    if [[ $(cat "$folder/.configuration" 2>/dev/null) != "$configuration" ]]; then
      echo "flowrun: configuring the $preset build"
      cmake --preset "$preset" -B "$folder" --fresh >"$folder/configure.log" 2>&1 || { cat "$folder/configure.log" && exit 1; }
      echo "$configuration" >"$folder/.configuration"
    fi
    if [[ $# -gt 0 && $(ninja -C "$folder" -n "$@") != *"no work to do"* ]]; then
      ninja -C "$folder" -j "${FLOWRUN_JOBS:-$(nproc)}" "$@"
    fi
  ) 9>"$root/$folder/.lock" >&2
}
