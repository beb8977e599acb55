Name:           nfsplus
Version:        0.2.0
Release:        1%{?dist}
Summary:        Multipath, caching NFSv3 client for AI training

# The sources carry no licence, and this package adds none.
License:        LicenseRef-None
# "make dist" writes it.
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  hiredis-devel >= 0.14
BuildRequires:  jansson-devel >= 2.13
BuildRequires:  libevent-devel >= 2.1
BuildRequires:  libnfs-devel >= 4.0.0
BuildRequires:  libtirpc-devel
BuildRequires:  make
BuildRequires:  openssl-devel >= 1:3.0
BuildRequires:  pkgconf-pkg-config
BuildRequires:  systemd-devel
BuildRequires:  systemd-rpm-macros
BuildRequires:  xxhash-devel >= 0.8

# mount.nfs of this version reads the drop-in as later ones do.
Requires:       nfs-utils >= 1:2.5.4
Requires:       rpcbind
Requires(post): coreutils gawk grep
Requires(preun): coreutils findutils gawk sed
%{?systemd_ordering}
Recommends:     systemd-udev
Suggests:       bash-completion
Suggests:       ca-certificates
Suggests:       memcached >= 1.6.18

%description
NFS+ runs as a small NFS server on loopback. It spreads the kernel's calls
over every link to a NAS, survives the loss of any, and keeps datasets cached
in memory and on local disks. It works with any NFSv3 NAS and a stock kernel.

Once it is installed, every NFS mount of "localhost" or 127.0.0.1 goes to
NFS+.

%prep
%autosetup

%build
%configure --with-hiredis --with-systemd --disable-silent-rules \
    --docdir=%{_docdir}/%{name} \
    --with-nfsmountdir=%{_sysconfdir}/nfsmount.conf.d \
    --with-systemdsystemunitdir=%{_unitdir} \
    --with-udevrulesdir=%{_udevrulesdir}
%make_build memcached_user=memcached

%install
%make_install
install -Dpm 644 scripts/rpm/nfsplus.preset %{buildroot}%{_presetdir}/90-nfsplus.preset
install -Dpm 755 -t %{buildroot}%{_libexecdir}/%{name} scripts/package-hook scripts/upgrade-drop-in
for command in nfsplus-status nfsplusd; do
    ln -sf nfsplus %{buildroot}%{_datadir}/bash-completion/completions/$command
done

# The pages link to each other, so they keep their names and directories.
docs=%{buildroot}%{_docdir}/%{name}
install -Dpm 644 -t $docs README.md CHANGELOG.md
install -Dpm 644 -t $docs/doc doc/*.md doc/*.svg
install -Dpm 644 -t $docs/doc/nas doc/nas/*.md
install -Dpm 644 -t $docs/examples doc/nfsplus.conf.example

%check
# The other tests are for scripts/test to run, as most need root and network namespaces.
./nfsplusd --check -c doc/nfsplus.conf.example
./nfsplus mount-config -c doc/nfsplus.conf.example |
    cmp - %{buildroot}%{_sysconfdir}/nfsmount.conf.d/nfsplus.conf

%post
%systemd_post nfsplus.service nfsplus-memcached.service
%{_libexecdir}/%{name}/upgrade-drop-in %{_sysconfdir}/nfsmount.conf.d/nfsplus.conf || :
%{_libexecdir}/%{name}/package-hook restart || :

%preun
if [ $1 -eq 0 ]; then
    %{_libexecdir}/%{name}/package-hook check-unused || exit 1
fi
%systemd_preun nfsplus.service nfsplus-memcached.service

%postun
# package-hook has restarted the daemon if it can start. A restart of memcached would empty it.
%systemd_postun nfsplus.service nfsplus-memcached.service

%files
%doc %{_docdir}/%{name}
%dir %{_sysconfdir}/nfsmount.conf.d
# With missingok, an upgrade does not bring back a drop-in that was removed.
%config(noreplace,missingok) %{_sysconfdir}/nfsmount.conf.d/nfsplus.conf
%{_bindir}/nfsplus
%{_bindir}/nfsplus-status
%{_sbindir}/nfsplusd
%{_sbindir}/nfsplus-memcached
%{_libexecdir}/%{name}
%{_datadir}/%{name}
%{_unitdir}/nfsplus.service
%{_unitdir}/nfsplus-memcached.service
%{_presetdir}/90-nfsplus.preset
%{_udevrulesdir}/99-nfsplus.rules
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/nfsplus*
%dir %{_datadir}/zsh
%dir %{_datadir}/zsh/site-functions
%{_datadir}/zsh/site-functions/_nfsplus
%{_mandir}/man1/nfsplus*.1*
%{_mandir}/man5/nfsplus.conf.5*
%{_mandir}/man8/nfsplus*.8*

%changelog
* Sat Jan 02 2027 NFS+ project <nfsplus@nfsplus.invalid> - 0.2.0-1
- First RPM. CHANGELOG.md lists the changes of each release.
