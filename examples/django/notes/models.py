from django.db import models


class Note(models.Model):
    text = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)

    def shown(self) -> dict[str, object]:
        return {"id": self.id, "text": self.text, "created_at": self.created_at}
