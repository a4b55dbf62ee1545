create trigger audit_refuses_update before update on audit
begin select raise(abort, 'the audit log is append-only'); end;

create trigger audit_refuses_delete before delete on audit
begin select raise(abort, 'the audit log is append-only'); end;

-- `insert or replace` deletes without firing the trigger above.
create trigger audit_refuses_replace before insert on audit
when exists (select 1 from audit where "commit" = new."commit")
begin select raise(abort, 'the audit log is append-only'); end;
