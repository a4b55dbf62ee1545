create trigger commits_refuse_old_format before insert on commits
when coalesce(new.format, 1) < (select format from ledger)
begin select raise(abort, 'the ledger was upgraded by a later version of readiness; upgrade and restart'); end;
